package main

import (
	"bufio"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// record is one definition in the output of llvm-tblgen --print-records.
type record struct {
	name    string
	classes []string
	fields  map[string]string
}

type records map[string]*record

var wantedClasses = []string{"Instruction", "DAGOperand", "Predicate", "SubtargetFeature", "Processor", "MIMGBaseOpcode"}

// readRecords keeps the definitions that the tables need, and the class InstSI, which names the flag bits.
func readRecords(input io.Reader) (records, error) {
	all := records{}
	var current *record
	lines := bufio.NewScanner(input)
	lines.Buffer(nil, 1<<30) // one list of the whole instruction set is over 64 MB
	for lines.Scan() {
		switch line := lines.Text(); {
		case strings.HasPrefix(line, "class InstSI<"):
			current = &record{name: "InstSI", fields: map[string]string{}}
		case strings.HasPrefix(line, "def "):
			_, classes, _ := strings.Cut(line, "//")
			current = &record{name: strings.Fields(line)[1], classes: strings.Fields(classes), fields: map[string]string{}}
			if !slices.ContainsFunc(wantedClasses, current.is) {
				current = nil
			}
		case current == nil:
		case line == "}":
			if !current.set("isPseudo") && !current.set("isCodeGenOnly") {
				all[current.name] = current
			}
			current = nil
		default:
			if declaration, value, ok := strings.Cut(line, " = "); ok {
				current.fields[declaration[strings.LastIndexByte(declaration, ' ')+1:]] = strings.TrimSuffix(value, ";")
			}
		}
	}
	if lines.Err() == nil && all["InstSI"] == nil {
		return nil, fmt.Errorf("the input is not the records of AMDGPU.td")
	}
	return all, lines.Err()
}

func (r *record) is(class string) bool { return slices.Contains(r.classes, class) }

func (r *record) set(field string) bool { return r.fields[field] == "1" }

func (r *record) text(field string) string { return strings.Trim(r.fields[field], `"`) }

// list splits a [list] or { bits } at its outer commas.
func (r *record) list(field string) []string {
	value := r.fields[field]
	if len(value) < 3 {
		return nil
	}
	return splitOuter(value[1 : len(value)-1])
}

func splitOuter(text string) (items []string) {
	depth, start := 0, 0
	for i, c := range text {
		switch c {
		case '(', '{', '[':
			depth++
		case ')', '}', ']':
			depth--
		case ',':
			if depth == 0 {
				items, start = append(items, strings.TrimSpace(text[start:i])), i+1
			}
		}
	}
	return append(items, strings.TrimSpace(text[start:]))
}

// bits gives a field's bits, lowest first.
func (r *record) bits(field string) []string {
	if !strings.HasPrefix(r.fields[field], "{") {
		return nil
	}
	bits := r.list(field)
	slices.Reverse(bits)
	return bits
}

// number reads an integer, or the ones of a bit string.
func (r *record) number(field string) int {
	n, _ := strconv.Atoi(r.fields[field])
	for i, bit := range r.bits(field) {
		if bit == "1" {
			n |= 1 << i
		}
	}
	return n
}

// features gives a processor's features with all that they imply.
func (all records) features(names []string, into map[string]bool) map[string]bool {
	for _, name := range names {
		into[name] = true
		all.features(all[name].list("Implies"), into)
	}
	return into
}

var conditionPattern = regexp.MustCompile(`^\((\w+) ?(.*)\)$`)

// holds evaluates a condition such as (all_of A, (not B)).
func holds(condition string, features map[string]bool) bool {
	match := conditionPattern.FindStringSubmatch(condition)
	if match == nil {
		return features[condition]
	}
	terms, met := splitOuter(match[2]), 0
	for _, term := range terms {
		if holds(term, features) {
			met++
		}
	}
	switch match[1] {
	case "all_of":
		return met == len(terms)
	case "any_of":
		return met > 0
	case "not":
		return met == 0
	}
	panic("unknown operator in " + condition)
}
