package sandbox

import (
	"os"
	"strconv"
	"strings"
)

// MountPoints lists the run's mounts, with those that the host has inside a shown folder.
func (s *Sandbox) MountPoints() ([]string, error) {
	table, err := os.ReadFile("/proc/" + strconv.Itoa(s.pid) + "/mountinfo")
	if err != nil {
		return nil, err
	}
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	var points []string
	for line := range strings.SplitSeq(strings.TrimSuffix(string(table), "\n"), "\n") {
		if fields := strings.Split(line, " "); len(fields) > 4 {
			points = append(points, unescape.Replace(fields[4]))
		}
	}
	return points, nil
}
