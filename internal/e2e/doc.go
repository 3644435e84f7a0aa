// Package e2e tests the warpglass binary as users run it. With -tags gpu it tests on a real NVIDIA GPU too.
package e2e
