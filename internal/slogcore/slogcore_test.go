package slogcore

import (
	"io"
	"log/slog"
	"regexp"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
)

func TestLevelsAndFieldsCarryOver(t *testing.T) {
	var out strings.Builder
	log := zap.New(New(slog.NewTextHandler(&out, &slog.HandlerOptions{Level: slog.LevelWarn})))
	log.Debug("hidden")
	log.Info("hidden")
	log.With(zap.String("name", "a")).Warn("lost", zap.Int("count", 2), zap.Error(io.EOF), zap.Error(nil))
	log.Error("slow", zap.Duration("took", time.Second))
	got := regexp.MustCompile(`time=\S+ `).ReplaceAllString(out.String(), "")
	if want := "level=WARN msg=lost name=a count=2 error=EOF\nlevel=ERROR msg=slow took=1s\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
