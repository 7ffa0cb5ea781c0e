package habits

import (
	"sync/atomic"
	"time"

	"ack-run/supervisor/notice"
)

// AtMoment takes each of a harness's hooks, before that is answered.
func (c *Coach) AtMoment(moment notice.Moment) {
	c.first.Do(c.takeBaselines)
	if moment == notice.Before {
		return
	}
	c.settle()
	if moment == notice.Stop {
		c.stop(true)
	} else {
		c.checks.await(notice.CheckWait)
	}
}

// stop puts the agent's stop to the habits. Unless load is set, it reads none for the purpose.
func (c *Coach) stop(load bool) {
	c.mu.Lock()
	if load {
		c.engine.Habits()
	}
	cues := c.engine.Stop(time.Now())
	c.mu.Unlock()

	var held atomic.Bool
	c.act(cues, func() { held.Store(true) })
	c.checks.await(notice.CheckWait)

	c.mu.Lock()
	defer c.mu.Unlock()
	c.engine.Stopped(held.Load())
}
