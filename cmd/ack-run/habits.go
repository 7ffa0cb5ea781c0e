package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"ack-run/overlay"
	"ack-run/overlay/habitfiles"
	"ack-run/policy"
	"ack-run/policy/habit"
	"ack-run/supervisor/record"
	"ack-run/supervisor/record/show"
)

const defaultSnooze = 24 * time.Hour

var errNoHabit = errors.New("no habit")

// habitsCall is one use of the habits command.
type habitsCall struct {
	*call
	site    *overlay.Site
	persona string
	length  time.Duration
	wake    bool

	skipsEmpty bool
}

func habitVerbs() []string { return []string{"list", "show", "snooze", "replay"} }

func runHabits(c *call) error {
	h := habitsCall{call: c}
	c.flags.StringVar(&h.persona, "persona", "", "use the habits of persona or stack `NAME`, in place of the run's")
	length := c.flags.String("for", defaultSnooze.String(), "snooze for this `TIME`, in hours or minutes")
	c.flags.BoolVar(&h.wake, "off", false, "end the snooze")
	words, err := c.parse(0, 2)
	if err != nil {
		return err
	}
	verb, word := "list", ""
	if len(words) > 0 {
		verb, word = words[0], strings.Join(words[1:], "")
	}
	verbs := habitVerbs()
	h.length, _ = time.ParseDuration(*length) // 0 for a mistake
	switch {
	case !slices.Contains(verbs, verb):
		return c.usageErrorf("habits has no command %q%s", verb, policy.DidYouMean(verb, verbs))
	case verb != "snooze" && (h.wake || c.flags.Changed("for")):
		return c.usageErrorf("--for and --off go with snooze")
	case h.length <= 0 || h.wake && c.flags.Changed("for"):
		return c.usageErrorf("give either --off, or --for and a time in hours or minutes, such as 48h or 30m")
	case word == "" && (verb == "show" || verb == "snooze"):
		return c.usageErrorf("name the habit to %s", verb)
	case word != "" && verb == "list":
		return c.usageErrorf("unexpected argument %q; a persona goes after --persona", word)
	}
	if h.site, err = c.site(); err != nil {
		return err
	}
	return map[string]func(string) error{"list": h.list, "show": h.show, "snooze": h.snooze, "replay": h.replay}[verb](word)
}

// sources are those of the persona that was named, or else of the run's. Before any run, there are the built-in and shared ones.
func (h habitsCall) sources(run record.Run) (policy.HabitSources, error) {
	name := h.persona
	if header, err := run.Header(); err == nil {
		name = cmp.Or(name, header.Persona)
	}
	composition, err := h.site.Compose("sh", cmp.Or(name, "blank"))
	if err != nil {
		return policy.HabitSources{}, err
	}
	warnAll(composition.Warnings)
	return h.site.Habits(composition)
}

func (h habitsCall) load() (given policy.HabitSources, set *habit.Set, err error) {
	latest, _ := record.Find(h.site.Places, "") // there may be none
	if given, err = h.sources(latest); err == nil {
		if h.skipsEmpty {
			given.Files = slices.DeleteFunc(given.Files, func(file policy.HabitFile) bool { return len(file.Data) == 0 })
		}
		set, err = habitfiles.Load(given)
	}
	return given, set, err
}

func (h habitsCall) find(name string) (*habit.Habit, error) {
	_, set, err := h.load()
	if err != nil {
		return nil, err
	}
	var names []string
	for _, found := range set.Habits {
		if strings.EqualFold(found.Name, name) {
			return found, nil
		}
		names = append(names, found.Name)
	}
	return nil, withHint(fmt.Errorf("%w is named %q%s", errNoHabit, name, policy.DidYouMean(name, names)),
		`"ack-run habits list" shows them, and --persona chooses whose`)
}

func (h habitsCall) list(string) error {
	given, set, err := h.load()
	if err != nil {
		return err
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	printRow(table, "HABIT", "MODE", "STATE", "FROM", "FIRES ON")
	for _, found := range set.Habits {
		state, from := "on", found.Path
		if found.Required {
			state = "required"
		} else if habitfiles.IsDisabled(given, found.Name) {
			state = "disabled"
		} else if until, snoozed := habitfiles.SnoozesOf(h.site.Places).Until(found.Name); snoozed {
			state = "snoozed until " + shownTime(until)
		}
		if strings.HasPrefix(from, habit.BuiltinFolder) {
			from = "built in"
		} else if inProject, ok := policy.Below(from, h.site.Places.Workspace); ok {
			from = inProject
		}
		printRow(table, found.Name, string(found.Mode), state, from, strings.TrimSpace(found.Description))
	}
	return table.Flush()
}

func shownTime(t time.Time) string { return t.Local().Format("2006-01-02 15:04") }

func (h habitsCall) show(name string) error {
	h.skipsEmpty = true // the shell has just made the file that the output is to be saved in
	found, err := h.find(name)
	builtin := habit.Builtin()
	if at := slices.IndexFunc(builtin, func(file policy.HabitFile) bool { return file.Name == name }); at >= 0 && errors.Is(err, errNoHabit) {
		return printText(string(builtin[at].Data)) // the lists are no habit
	} else if err != nil {
		return err
	}
	return printText(string(found.Data))
}

func (h habitsCall) snooze(name string) error {
	if _, err := os.Stat(policy.SelfPath); err == nil {
		return withHint(errors.New("a habit cannot be snoozed from inside a run"), "only the user can, in a terminal of their own")
	}
	found, err := h.find(name)
	if err != nil {
		return err
	}
	if found.Required && !h.wake {
		return withHint(fmt.Errorf("root's policy requires the habit %s", found.Name), "ask whoever keeps "+overlay.RootConfig)
	}
	snoozes, until := habitfiles.SnoozesOf(h.site.Places), time.Now().Add(h.length)
	if h.wake {
		if err = snoozes.End(found.Name); err == nil {
			say("%s is on again in this project", found.Name)
		}
	} else if err = snoozes.Set(found.Name, until); err == nil {
		say("%s is snoozed in this project until %s", found.Name, shownTime(until))
	}
	return err
}

func (h habitsCall) replay(id string) error {
	run, err := record.Find(h.site.Places, id)
	if err != nil {
		return err
	}
	given, err := h.sources(run)
	if err != nil {
		return err
	}
	set, err := habitfiles.Enabled(given)
	if err != nil {
		return err
	}
	log, err := run.Open()
	if err != nil {
		return err
	}
	defer log.Close()
	out, fired, unchecked := bufio.NewWriter(os.Stdout), 0, 0
	replay := habit.NewReplay(set, log.Header.Places, log.Header.Adapted, func(event policy.Event, needsCheck bool) {
		heading := fmt.Sprintf("%s  step %d  %s  %s", event.Time.Local().Format(time.TimeOnly), event.Step, event.Habit, event.Rule)
		switch {
		case event.Rule == habit.Repeated || event.Rule == habit.CheckFailed:
			printRow(out, heading)
			return
		case needsCheck:
			unchecked++
			printRow(out, heading+", if its check fails")
		default:
			printRow(out, heading)
		}
		fired++
		for line := range strings.SplitSeq(strings.TrimPrefix(event.Message, "Habit "+event.Habit+": "), "\n") {
			printRow(out, "    "+line)
		}
	})
	if err := log.Each(func(e record.Entry) error { replay.Add(e.Event); return nil }); err != nil {
		return errors.Join(err, out.Flush())
	}
	replay.Close()
	fmt.Fprintf(out, "run %s would get %s from %s", run.ID, show.Count(fired, "prompt"), show.Count(len(set.Habits), "habit"))
	if unchecked > 0 {
		fmt.Fprintf(out, "; %d of them only if a check fails that the run did not make", unchecked)
	}
	fmt.Fprintln(out)
	return out.Flush()
}
