package engine

import "encoding/json"

// object is JSON of which a few fields are corrected. The rest passes as it is.
type object map[string]json.RawMessage

// get returns a field, or the zero value if it is missing or has another form.
func get[T any](o object, key string) (value T) {
	_ = json.Unmarshal(o[key], &value) // see above
	return value
}

func set[T any](o object, key string, value T) { o[key] = encode(value) }

// edit changes a field in place, if it has the form of T and is not null.
func edit[T any](o object, key string, change func(T)) {
	var value *T
	if json.Unmarshal(o[key], &value) == nil && value != nil {
		change(*value)
		set(o, key, value)
	}
}

func encode[T any](value T) []byte {
	text, _ := json.Marshal(value) // strings, numbers and what was JSON always encode
	return text
}
