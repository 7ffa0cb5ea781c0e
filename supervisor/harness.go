package supervisor

import (
	"fmt"
	"os"
	"slices"

	"ack-run/policy"
	"ack-run/supervisor/feedback"
	"ack-run/supervisor/harnesssync"
	"ack-run/supervisor/held"
)

// prepareHarness comes before the first event, and before the file system is built.
func (r *run) prepareHarness() error {
	r.notices = feedback.NewQueue()
	if !r.plan.Adapted {
		r.notices = feedback.NewPrinter(r.sayDuringRun)
	}
	for _, mount := range r.plan.Layers.Mounts(r.plan.Places) {
		if !slices.Contains(r.plan.State.Folders, mount.Path) {
			continue
		}
		if _, err := os.Lstat(mount.Path); err != nil {
			r.say(fmt.Sprintf("making the folder %q, which does not exist; to allow a file, create it first", mount.Path))
		}
	}
	return harnesssync.Prepare(r.plan)
}

// sayDuringRun tells the person something, and is not held up by a blocked stderr.
func (r *run) sayDuringRun(line string) { r.printer.Print(line) }

func (r *run) print(line string) { r.terminal.Interject(func() { r.say(line) }) }

// serveHarness keeps an adapted harness's login in step with the host's, and answers its hooks.
func (r *run) serveHarness() error {
	if !r.plan.Adapted {
		return nil
	}
	copies, err := harnesssync.Start(harnesssync.Config{Plan: r.plan, Open: r.box.Open, Hold: func(host string, before, wanted []byte) error {
		return held.Keep(r.log.Dir(), host, before, wanted)
	}})
	if err != nil {
		return err
	}
	r.later(copies.Close)
	config := feedback.Config{Queue: r.notices, Steps: toolCalls{r.tracer, r}, Classify: r.classify, AtMoment: r.atMoment}
	if r.plan.Hookless {
		r.events.Flush() // no event is under way while the field changes
		r.commands = feedback.NewCommands(config)
		r.later(r.commands.Close)
		return nil
	}
	if config.Listener, err = r.box.Listen(policy.HookSocket); err != nil {
		return err
	}
	r.hooks = feedback.Serve(config)
	r.later(r.hooks.Close)
	return nil
}

// atMoment runs before each hook is answered, so that the answer includes the notices of all earlier events.
func (r *run) atMoment(moment policy.Moment) {
	r.followReplaced()
	r.reviewToolCall(moment)
	r.tracer.Flush()
	r.events.Flush()
	r.habits.AtMoment(moment)
	r.safety.journal.NoticeUndos()
}

func (r *run) classify(pid int) (isHarness, isChild bool) {
	process, _ := r.tracer.Process(pid)
	return process.IsHarness, process.ParentIsHarness
}
