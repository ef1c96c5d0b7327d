package task

import (
	"errors"
	"io"
	"testing"
)

func TestCallersShareARunningFlight(t *testing.T) {
	var group Group
	var shared Singleflight
	finish := make(chan struct{})
	first := shared.Start(group.Go, func() error { <-finish; return io.EOF })
	second := shared.Start(group.Go, func() error { t.Error("the work ran twice at once"); return nil })
	close(finish)
	<-second.Done
	if second != first || !errors.Is(second.Err, io.EOF) {
		t.Errorf("the second caller got another flight, or the error %v", second.Err)
	}
}

func TestAFlightThatEndedIsNotJoined(t *testing.T) {
	var group Group
	var shared Singleflight
	runs := 0
	for range 1000 {
		<-shared.Start(group.Go, func() error { runs++; return nil }).Done
	}
	if runs != 1000 {
		t.Errorf("the work ran %d times for 1000 callers in a row", runs)
	}
}

func TestAClosedGroupStartsNoFlight(t *testing.T) {
	var group Group
	var shared Singleflight
	group.Close()
	if shared.Start(group.Go, func() error { return nil }) != nil {
		t.Error("a flight started after Close")
	}
}
