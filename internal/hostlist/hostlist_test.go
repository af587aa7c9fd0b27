package hostlist

import (
	"strings"
	"testing"
)

func TestExpand(t *testing.T) {
	for list, want := range map[string]string{
		"":                           "",
		"a":                          "a",
		"node[08-11,7], login1\r\nb": "node08|node09|node10|node11|node7|login1|b",
		"n[9-10]":                    "n9|n10",
		"r[1-2]n[1,3]-ib":            "r1n1-ib|r1n3-ib|r2n1-ib|r2n3-ib",
		"node[1-2] mlx5_0,,":         "node1 mlx5_0|node2 mlx5_0",
	} {
		if got, err := Expand(list); err != nil || strings.Join(got, "|") != want {
			t.Errorf("%q gives %q, %v", list, got, err)
		}
	}
	for list, want := range map[string]string{
		"n[1-3": "pair", "n1]": "pair", "n[]": "neither", "n[a-c]": "neither", "n[3-1]": "backwards", "n[[1]]": "neither",
		"n[0-999999999]": "more than", "n[1-999][1-999]": "more than", strings.Repeat("[1]", 300): "longer",
	} {
		if _, err := Expand(list); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v", list, err)
		}
	}
}

func TestCompress(t *testing.T) {
	for list, want := range map[string]string{
		"":                        "",
		"n10,n9,n8,n8,login,gpu1": "login,gpu1,n[8-10]",
		"n09,n10,n9,n011,n12":     "n[9,09-10,12,011]",
		"r1n1,r1n2,r2n1":          "r1n[1-2],r2n1",
		"s1234567890,s1234567891": "s1234567890,s1234567891",
	} {
		if names, _ := Expand(list); Compress(names) != want {
			t.Errorf("%q gives %q", list, Compress(names))
		}
	}
}

func FuzzExpand(f *testing.F) {
	f.Add("r[1-2]n[01,3],b")
	f.Fuzz(func(t *testing.T, list string) {
		if names, _ := Expand(list); len(names) > Max || strings.ContainsAny(strings.Join(names, ""), "[],") {
			t.Errorf("%q gives %d names", list, len(names))
		}
	})
}
