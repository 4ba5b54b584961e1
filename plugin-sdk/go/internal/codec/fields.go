package codec

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
)

// field is a field of a struct, under the name that JSON gives it.
type field struct {
	name  string
	tag   reflect.StructTag
	value reflect.Value
}

// fieldsOf lists the fields of an embedded struct in its place, unless a tag gives that a name.
func fieldsOf(value reflect.Value) (fields []field) {
	// The last field that was not inlined. Those that are promoted from it follow it.
	var closed []int
	for _, visible := range reflect.VisibleFields(value.Type()) {
		if len(closed) > 0 && len(visible.Index) > len(closed) && slices.Equal(visible.Index[:len(closed)], closed) {
			continue
		}
		name, _, _ := strings.Cut(visible.Tag.Get("json"), ",")
		if visible.Anonymous && name == "" {
			continue
		}
		closed = visible.Index
		if !visible.IsExported() || name == "-" {
			continue
		}
		inner, err := value.FieldByIndexErr(visible.Index)
		if err != nil {
			inner = reflect.Zero(visible.Type)
		}
		fields = append(fields, field{cmp.Or(name, visible.Name), visible.Tag, inner})
	}
	return fields
}

// concrete gives what lies behind any pointers and interfaces. For nil its kind is Invalid.
func concrete(value reflect.Value) reflect.Value {
	for value.Kind() == reflect.Pointer || value.Kind() == reflect.Interface {
		value = value.Elem()
	}
	return value
}

// HasNilField reports whether value is a struct whose field of this JSON name is nil.
func HasNilField(value any, name string) bool {
	whole := concrete(reflect.ValueOf(value))
	return whole.Kind() == reflect.Struct && slices.ContainsFunc(fieldsOf(whole), func(field field) bool {
		return field.name == name && field.value.IsZero()
	})
}
