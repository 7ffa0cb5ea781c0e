package policy

import (
	"errors"
	"strconv"
	"strings"
	"time"
)

const (
	leastMemory = 16 << 20
	mostMemory  = 1 << 60
	mostPids    = 1 << 22 // the kernel's PID_MAX_LIMIT
)

// Bounds are Limits as numbers. Zero is no limit.
type Bounds struct {
	Memory int64 // bytes
	Pids   int
	Time   time.Duration
}

// Bounds returns the strictest of each limit. Check reports a limit that cannot be read.
func (l Layers) Bounds() Bounds {
	root, _ := l.Root.Limits.bounds()
	persona, _ := l.Persona.Limits.bounds()
	return Bounds{stricter(root.Memory, persona.Memory), stricter(root.Pids, persona.Pids), stricter(root.Time, persona.Time)}
}

func stricter[N ~int | ~int64](a, b N) N {
	if a == 0 || b == 0 {
		return a + b
	}
	return min(a, b)
}

func (l Limits) bounds() (Bounds, error) {
	b := Bounds{Pids: l.Pids}
	var errs []error
	if l.Memory != "" {
		if b.Memory = parseSize(l.Memory); b.Memory < leastMemory {
			errs = append(errs, entryError("limits.memory", l.Memory, errors.New(`write a size of 16M or more, such as "512M" or "8G"`)))
		}
	}
	if l.Pids < 0 || l.Pids > mostPids {
		errs = append(errs, entryError("limits.pids", strconv.Itoa(l.Pids), errors.New("write a number from 1 to "+strconv.Itoa(mostPids))))
	}
	if l.Time != "" {
		if b.Time, _ = time.ParseDuration(strings.ReplaceAll(l.Time, " ", "")); b.Time <= 0 {
			errs = append(errs, entryError("limits.time", l.Time, errors.New(`write a duration such as "90s", "30m" or "1h30m"`)))
		}
	}
	return b, errors.Join(errs...)
}

// FormatSize writes bytes as a policy would.
func FormatSize(bytes int64) string {
	if bytes%(1<<30) == 0 {
		return strconv.FormatInt(bytes>>30, 10) + "G"
	}
	return strconv.FormatInt(bytes>>20, 10) + "M"
}

// parseSize reads "8G", "1.5 GiB" or "512mb" in powers of 1024, as cgroups do. It returns 0 for anything else.
func parseSize(text string) int64 {
	text = strings.TrimSuffix(strings.TrimSuffix(strings.ToUpper(strings.TrimSpace(text)), "B"), "I")
	shift := 0
	for i, unit := range []string{"K", "M", "G", "T"} {
		if number, ok := strings.CutSuffix(text, unit); ok {
			text, shift = number, 10*(i+1)
			break
		}
	}
	number, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if size := number * float64(int64(1)<<shift); err == nil && size > 0 && size < mostMemory {
		return int64(size)
	}
	return 0
}
