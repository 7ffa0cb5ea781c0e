package main

import (
	"fmt"
	"os"

	"ack-run/overlay/harness"
	"ack-run/policy"
	"ack-run/supervisor/feedback"
)

// runHook is what a harness's hooks run. It always succeeds, as some statuses would block the agent.
func runHook(c *call) error {
	if len(c.args) == 1 {
		fmt.Printf("%s\n", harness.Hook(c.args[0], os.Stdin, func(request policy.HookRequest) string {
			return feedback.Ask(policy.RunDir+"/"+policy.HookSocket, request)
		}))
	}
	return nil
}
