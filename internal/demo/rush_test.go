package demo

import "testing"

func TestOnlyACollapseFailsTheRush(t *testing.T) {
	for name, c := range map[string]struct {
		sales     []int64
		collapsed bool
	}{
		"steady":                   {[]int64{90, 88, 91, 89}, false},
		"a distant server":         {[]int64{2, 3, 2, 2}, false},
		"a slow start":             {[]int64{0, 40, 90, 90}, false},
		"a stall of a second":      {[]int64{90, 90, 0, 85}, false},
		"a machine that gets busy": {[]int64{90, 90, 40, 35}, false},
		"none after the first":     {[]int64{20, 0, 0, 0}, true},
		"a trickle":                {[]int64{90, 12, 9, 11}, true},
		"a late collapse":          {[]int64{90, 90, 20, 0}, true},
		"none at all":              {[]int64{0, 0, 0, 0}, true},
	} {
		if err := judgeRate(c.sales); (err != nil) != c.collapsed {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
