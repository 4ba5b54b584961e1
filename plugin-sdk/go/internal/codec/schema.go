package codec

import (
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"time"
)

// Description is the answer of `describe`.
type Description struct {
	Name    string         `json:"name"`
	Version string         `json:"version"`
	Summary string         `json:"summary"`
	Config  map[string]any `json:"config"`
	Needs   []string       `json:"needs,omitzero"`
	Allow   map[string]any `json:"allow,omitzero"`
	CRDs    []string       `json:"crds,omitzero"`
}

// Schema gives the JSON Schema of a plugin's settings, with these defaults.
func Schema(defaults any) map[string]any {
	return schemaOf(reflect.ValueOf(defaults), nil)
}

// enclosing has the types that hold this value. One that holds itself is not followed.
func schemaOf(value reflect.Value, enclosing []reflect.Type) map[string]any {
	if !value.IsValid() || slices.Contains(enclosing, value.Type()) {
		return map[string]any{}
	}
	enclosing = append(enclosing, value.Type())
	switch reflect.New(value.Type()).Interface().(type) {
	case *time.Duration:
		panic("a setting of the type time.Duration would count nanoseconds: use sdk.Duration")
	case json.Unmarshaler:
		return map[string]any{}
	case encoding.TextUnmarshaler, *[]byte:
		return map[string]any{"type": "string"}
	}
	element := func() map[string]any { return schemaOf(reflect.Zero(value.Type().Elem()), enclosing) }
	switch kind := value.Kind(); {
	case kind == reflect.String:
		return map[string]any{"type": "string"}
	case kind == reflect.Bool:
		return map[string]any{"type": "boolean"}
	case value.CanInt(), value.CanUint():
		return map[string]any{"type": "integer"}
	case value.CanFloat():
		return map[string]any{"type": "number"}
	case kind == reflect.Pointer:
		return element()
	case kind == reflect.Slice, kind == reflect.Array:
		return map[string]any{"type": "array", "items": element()}
	case kind == reflect.Map:
		return map[string]any{"type": "object", "additionalProperties": element()}
	case kind == reflect.Struct:
		return structSchema(value, enclosing)
	default:
		return map[string]any{}
	}
}

func structSchema(value reflect.Value, enclosing []reflect.Type) map[string]any {
	properties, required := map[string]any{}, []string{}
	for _, field := range fieldsOf(value) {
		name, inner := field.name, field.value
		property := schemaOf(inner, enclosing)
		if description := field.tag.Get("description"); description != "" {
			property["description"] = description
		}
		if !inner.IsZero() {
			property["default"] = inner.Interface()
		}
		if field.tag.Get("required") == "true" {
			required = append(required, name)
		}
		properties[name] = property
	}
	return map[string]any{
		"type":                 "object",
		"properties":           properties,
		"required":             required,
		"additionalProperties": false,
	}
}
