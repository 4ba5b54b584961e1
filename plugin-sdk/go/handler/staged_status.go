package handler

import (
	"maps"
	"slices"
)

// stagedStatus is what an event has set of its object's status, which goes in one write at its end.
type stagedStatus struct {
	fields Map
	// isWhole says that fields are all of the status, and not changes to it.
	isWhole bool
	// conditions are kept apart from fields, so that it does not matter which were set first.
	conditions []stampedCondition
	// present has the conditions that the object had when the event last set one.
	present []any
}

type stampedCondition struct {
	Condition
	LastTransitionTime string `json:"lastTransitionTime"`
	ObservedGeneration int64  `json:"observedGeneration,omitzero"`
}

func (s *stagedStatus) merge(fields Map) {
	if s.fields == nil {
		s.fields = Map{}
	}
	maps.Copy(s.fields, fields)
}

func (s *stagedStatus) replace(fields Map) {
	s.fields, s.isWhole = fields, true
}

func (s *stagedStatus) setCondition(condition stampedCondition, present []any) {
	s.conditions, s.present = append(s.conditions, condition), present
}

// withConditions gives the fields. The event's conditions join those among them, or else the object's.
func (s *stagedStatus) withConditions() Map {
	if len(s.conditions) == 0 {
		return s.fields
	}
	all := s.present
	if given, isList := s.fields["conditions"].([]any); isList {
		all = given
	}
	for _, condition := range s.conditions {
		// A condition has only strings and a number, so it always has a JSON form.
		entry, _ := toMap(condition, "a condition")
		if index := indexOfType(all, condition.Type); index >= 0 {
			all[index] = entry
		} else {
			all = append(all, entry)
		}
	}
	s.merge(Map{"conditions": all})
	return s.fields
}

func indexOfType(conditions []any, conditionType string) int {
	return slices.IndexFunc(conditions, func(condition any) bool {
		fields, _ := condition.(Map)
		return fields["type"] == conditionType
	})
}
