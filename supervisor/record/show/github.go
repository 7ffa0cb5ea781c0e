package show

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"ack-run/policy"
	"ack-run/supervisor/record"
)

const (
	maxAnnotations = 10        // of one level; GitHub shows no more for a step
	maxFindings    = 100       // rows of the summary
	maxDetails     = 512 << 10 // GitHub drops a summary of more than 1 MiB
)

// Job presents a run to GitHub Actions: as annotations, and as a step summary.
type Job struct {
	report   *Report
	findings []*finding
	others   int
}

// finding is a refusal or a habit, however often it came up.
type finding struct {
	kind  policy.EventType
	text  string
	file  string // from the top of the workspace, if it is about a file there
	times int
}

// NewJob starts an empty Job.
func NewJob(header record.Header) *Job { return &Job{report: NewReport(header)} }

// Add takes the next event. It suits Reader.Each.
func (j *Job) Add(e record.Entry) error {
	if (policy.FailOn{policy.EventDeny, policy.EventFloor, policy.EventHabit}).Counts(e.Event) {
		j.note(e)
	}
	return j.report.Add(e)
}

func (j *Job) note(e record.Entry) {
	places := j.report.header.Places
	text := policy.Printable(cut(describe(e, places), 2*maxLineBytes))
	i := slices.IndexFunc(j.findings, func(f *finding) bool { return f.text == text })
	if i < 0 {
		if i = len(j.findings); i >= maxFindings && (e.Type != policy.EventFloor || i >= maxFindings+maxAnnotations) {
			j.others++
			return
		}
		j.findings = append(j.findings, &finding{kind: e.Type, text: text})
		if file, inside := policy.Below(e.Path, places.Workspace); inside {
			j.findings[i].file = policy.Printable(cut(file, maxLineBytes))
		}
	}
	j.findings[i].times++
}

// Annotate prints one workflow command for each of the first findings.
func (j *Job) Annotate(out io.Writer) {
	levels := map[policy.EventType]string{policy.EventFloor: "error", policy.EventDeny: "warning", policy.EventHabit: "notice"}
	// The runner takes a line for one command at most, so "##[" further on is text.
	property := strings.NewReplacer("%", "%25", ":", "%3A", ",", "%2C")
	printed := map[policy.EventType]int{}
	for _, f := range j.findings {
		if printed[f.kind]++; printed[f.kind] > maxAnnotations {
			continue
		}
		properties := "title=ack-run " + string(f.kind)
		if f.file != "" {
			properties += ",file=" + property.Replace(f.file)
		}
		fmt.Fprintf(out, "::%s %s::%s\n", levels[f.kind], properties, strings.ReplaceAll(f.text, "%", "%25"))
	}
}

// Summarise writes Markdown. All that a run chose stands in indented code blocks, which nothing in them can end.
func (j *Job) Summarise(out io.Writer, live bool) {
	var text strings.Builder
	j.report.Write(&text, Style{}, live)
	head, steps, _ := strings.Cut(text.String(), "\n\n")
	fmt.Fprintf(out, "\n### ack-run\n\n%s", codeBlock(head))
	if len(j.findings) > 0 {
		var lines []string
		for _, f := range j.findings {
			lines = append(lines, fmt.Sprintf("%-5s ×%-3d %s", f.kind, f.times, f.text))
		}
		if j.others > 0 {
			lines = append(lines, fmt.Sprintf("and %d more", j.others))
		}
		fmt.Fprintf(out, "#### Refusals and habits\n\n%s", codeBlock(strings.Join(lines, "\n")))
	}
	if steps != "" {
		fmt.Fprintf(out, "<details><summary>Steps</summary>\n\n%s</details>\n", codeBlock(cut(steps, maxDetails)))
	}
}

func codeBlock(text string) string {
	return "    " + strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n    ") + "\n\n"
}
