package demo_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/leash/leash/internal/demo"
	"github.com/leash/leash/internal/test/redistest"
)

func TestDemoKeepsToItsOwnKeys(t *testing.T) {
	server := redistest.Start(t)
	server.Do("SET", "stock", "theirs")
	var out strings.Builder
	if err := demo.Run(t.Context(), &out, server.URL(), ""); err != nil {
		t.Fatal(err)
	}
	scenes := `(?s)oversold by \d+.*sold 100 .*orders \d{14}-\d{5} .*` +
		`rush .*second 1: +\d+ sold.*second 4: +\d+ sold.* [1-9]\d* turned away.*kept its lock.*got in`
	if !regexp.MustCompile(scenes).MatchString(out.String()) {
		t.Errorf("the demo printed:\n%s", &out)
	}
	if left := server.Keys(); !slices.Equal(left, []string{"stock"}) || server.Text("GET", "stock") != "theirs" {
		t.Errorf("the keys left are %q", left)
	}
}
