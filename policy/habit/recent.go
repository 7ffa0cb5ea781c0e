package habit

// recentSize is how many of the latest entries a recent map is sure to have. It has at most twice that.
const recentSize = 256

// recent is a map that forgets its oldest entries, so that a run's length costs no memory. The zero value is empty.
type recent[K comparable, V any] struct{ young, old map[K]*V }

func (r *recent[K, V]) get(key K) *V {
	if value := r.young[key]; value != nil {
		return value
	}
	return r.old[key]
}

func (r *recent[K, V]) put(key K, value *V) {
	if r.young == nil || len(r.young) >= recentSize {
		r.young, r.old = map[K]*V{}, r.young
	}
	r.young[key] = value
}

func (r *recent[K, V]) remove(key K) {
	delete(r.young, key)
	delete(r.old, key)
}

func (r *recent[K, V]) empty() bool { return len(r.young)+len(r.old) == 0 }
