package sdktest

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"informlet.dev/sdk/internal/wire"
)

var (
	// A selector's terms lie between the commas that are not in parentheses.
	termPattern = regexp.MustCompile(`(?:\([^)]*\)|[^,])+`)
	// The groups are a `!`, the key, an operator and its operand.
	termParts = regexp.MustCompile(`^\s*(!?)\s*([\w./-]+)(?:\s*(==|=|!=|>|<|\sin\b|\snotin\b)\s*\(?([\w.,\s-]*)\)?)?\s*$`)
	// A path's keys lie between dots, and one that has dots is quoted.
	keyPattern = regexp.MustCompile(`"(?:\\.|[^"\\])*"|[^.]+`)
)

// query is the options of a list: tests that an object must all pass.
type query []func(object any) bool

func parseQuery(text string) (tests query, err error) {
	var options wire.ListOptions
	if err := decodeExactly(text, &options); err != nil {
		return nil, err
	}
	demand := func(value any, keys ...string) {
		tests = append(tests, func(object any) bool { return slices.Contains(textsAt(object, keys), fmt.Sprint(value)) })
	}
	if options.Namespace != "" {
		demand(options.Namespace, "metadata", "namespace")
	}
	if options.Owner != nil {
		demand(*options.Owner, "metadata", "ownerReferences", "uid")
	}
	for path, value := range options.Fields {
		demand(value, keysOf(path)...)
	}
	for _, term := range termPattern.FindAllString(options.LabelSelector, -1) {
		parts := termParts.FindStringSubmatch(term)
		if parts == nil {
			return nil, &wire.Failure{Code: "invalid", Message: fmt.Sprintf("%q is not a label selector", term)}
		}
		tests = append(tests, func(object any) bool {
			label := textsAt(object, []string{"metadata", "labels", parts[2]})
			return meets(label, strings.TrimSpace(parts[1]+parts[3]), parts[4])
		})
	}
	return tests, nil
}

func (q query) matches(text string) bool {
	var object any
	fails := func(test func(any) bool) bool { return !test(object) }
	return decodeExactly(text, &object) == nil && !slices.ContainsFunc(q, fails)
}

// meets judges a label, given as a list of no value or one, by one term of a selector.
func meets(label []string, operator, operand string) bool {
	if len(label) == 0 {
		return operator == "!" || operator == "!=" || operator == "notin"
	}
	values := strings.Split(strings.Join(strings.Fields(operand), ""), ",")
	number, notNumber := strconv.Atoi(label[0])
	bound, _ := strconv.Atoi(values[0])
	switch operator {
	case "=", "==", "in":
		return slices.Contains(values, label[0])
	case "!=", "notin":
		return !slices.Contains(values, label[0])
	case ">":
		return notNumber == nil && number > bound
	case "<":
		return notNumber == nil && number < bound
	default:
		return operator == ""
	}
}

func keysOf(path string) []string {
	keys := keyPattern.FindAllString(path, -1)
	for index, key := range keys {
		if unquoted, err := strconv.Unquote(key); err == nil {
			keys[index] = unquoted
		}
	}
	return keys
}

// textsAt gives the strings, numbers and booleans at a path, which passes through lists.
func textsAt(value any, keys []string) (texts []string) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			texts = append(texts, textsAt(item, keys)...)
		}
	case map[string]any:
		if len(keys) > 0 {
			return textsAt(value[keys[0]], keys[1:])
		}
	case string, json.Number, bool:
		if len(keys) == 0 {
			return []string{fmt.Sprint(value)}
		}
	}
	return texts
}

// decodeExactly keeps each number as it is written.
func decodeExactly(text string, into any) error {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	return decoder.Decode(into)
}
