// Package agent holds the C library that runs inside a traced program, built from src.
package agent

//go:generate go run ./gen
