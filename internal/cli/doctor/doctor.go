// Package doctor checks whether a Redis is fit for locks and IDs, and says what each finding risks.
package doctor

import (
	"context"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/cli/survey"
)

// The results of a check.
const (
	OK      = "ok"
	Warn    = "warn"    // leash works, at a risk
	Fail    = "fail"    // leash does not work
	Unknown = "unknown" // the server would not say
)

// Finding is the outcome of one check.
type Finding struct {
	Check  string `json:"check"`
	Server string `json:"server,omitempty"` // empty for a check of the user's rights
	Result string `json:"result"`
	Found  string `json:"found"`
	Risk   string `json:"risk,omitempty"`
}

// Examine runs every check. The client and the view must have the same server, user and prefix.
func Examine(ctx context.Context, view *survey.Survey, client *leash.Client) ([]Finding, error) {
	masters, err := view.Masters(ctx)
	if err != nil {
		return nil, err
	}
	var findings []Finding
	var live *survey.Master
	for _, master := range masters {
		found := examineServer(ctx, master)
		for _, f := range found {
			f.Server = master.Address
			findings = append(findings, f)
		}
		if found[0].Check != connection {
			live = &master
		}
	}
	if live == nil {
		return findings, nil
	}
	return append(findings, checkScripts(ctx, view, client), checkOwnChannels(ctx, *live, view.Prefix),
		checkJavaChannels(ctx, *live, view.Prefix)), nil
}
