package codec

import (
	"encoding/json"
	"reflect"
)

// AddRemovals makes patch, which is value as JSON, a merge patch that gives each field of a struct
// exactly its value. It adds a null for each field that JSON left out, and for each key that a map in
// a struct no longer has. present is what the patch will be merged into.
func AddRemovals(patch map[string]any, value, present any) {
	addRemovals(patch, reflect.ValueOf(value), present, false)
}

func addRemovals(encoded any, value reflect.Value, present any, isInStruct bool) {
	// A merge patch replaces anything but an object whole.
	patch, isObject := encoded.(map[string]any)
	if !isObject {
		return
	}
	before, _ := present.(map[string]any)
	value = concrete(value)
	if value.Kind() == reflect.Struct && !encodesItself(value) {
		for _, field := range fieldsOf(value) {
			if member, isSet := patch[field.name]; isSet {
				addRemovals(member, field.value, before[field.name], true)
			} else {
				patch[field.name] = nil
			}
		}
		return
	}
	for key, member := range patch {
		addRemovals(member, entryOf(value, key), before[key], isInStruct)
	}
	for key := range before {
		if _, isSet := patch[key]; !isSet && isInStruct {
			patch[key] = nil
		}
	}
}

func encodesItself(value reflect.Value) bool {
	return reflect.PointerTo(value.Type()).Implements(reflect.TypeFor[json.Marshaler]())
}

// entryOf gives the zero Value unless value is a map with that string as a key.
func entryOf(value reflect.Value, key string) reflect.Value {
	if value.Kind() != reflect.Map || value.Type().Key().Kind() != reflect.String {
		return reflect.Value{}
	}
	return value.MapIndex(reflect.ValueOf(key).Convert(value.Type().Key()))
}
