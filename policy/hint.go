package policy

// Hinter is an error that knows what the person should do next.
type Hinter interface {
	error
	Hint() string
}

// HintError adds a hint to any error.
type HintError struct {
	Err error
	Fix string
}

func (e *HintError) Error() string { return e.Err.Error() }
func (e *HintError) Unwrap() error { return e.Err }

// Hint is printed on a line of its own, after the error.
func (e *HintError) Hint() string { return e.Fix }
