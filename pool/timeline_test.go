package pool

import (
	"fmt"
	"testing"
	"time"
)

func TestChangesOfStateOutlastTheEventsOfAnOutage(t *testing.T) {
	inBubble(t, ServerConfig{}, func(b *bubble) {
		b.expect("", Call{Tool: "echo"})
		b.host.Down()
		b.after(2 * time.Hour)
		detail, err := b.Server("s")
		b.is("error", err, nil)
		var states []ServerState
		for _, event := range detail.StateChanges {
			if event.State != nil {
				states = append(states, event.State.Current)
			}
		}
		b.contains(fmt.Sprint(states), "READY RECONNECTING PARKED")
		b.is("the recent events have lost them", detail.RecentEvents[0].Time.After(detail.StateChanges[len(detail.StateChanges)-1].Time), true)
	})
}
