package handler

import (
	"encoding/json"
	"errors"
	"strings"

	"informlet.dev/sdk"
	"informlet.dev/sdk/internal/codec"
)

// Map is a JSON object, for writing one in place.
type Map = map[string]any

func sendJSON(value any, send func(text string) error) error {
	text, err := codec.Encode(value)
	if err != nil {
		return err
	}
	return send(text)
}

// toMap gives a copy of value as JSON has it. what names the value in an error.
func toMap(value any, what string) (Map, error) {
	text, err := codec.Encode(value)
	if err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	// A float64 would round a large integer.
	decoder.UseNumber()
	var copied Map
	if decoder.Decode(&copied) != nil || copied == nil {
		return nil, sdk.Reject(errors.New(what + " must be a JSON object"))
	}
	return copied, nil
}
