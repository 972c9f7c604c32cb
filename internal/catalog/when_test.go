package catalog

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/onceward/onceward/internal/event"
)

func TestConditions(t *testing.T) {
	view := event.NewView(event.Message{
		Body:   []byte(`{"total":150,"rate":0.5,"big":9007199254740993,"name":"body.x","items":[{"n":1},{"n":7}],"a-b":true,"none":null}`),
		Header: http.Header{"X-Mode": {"live"}}, Subject: "orders.eu",
	})
	for text, want := range map[string]string{
		`body.total > 100 && body.rate < 1`:                   "true",
		`body.total-51 >= 100`:                                "false",
		`body.big == 9007199254740992`:                        "false",
		`header.x-mode == "live" and header["X-Mode"] != 'x'`: "true",
		`subject.2 in ["eu"] && subject startsWith "orders."`: "true",
		`body.name == "body.x"`:                               "true",
		`body.items.1.n == 7 && body.items[0].n == 1`:         "true",
		`body.items.# == 2 && any(body.items, .n > 5)`:        "true",
		`body["a-b"]`:            "true",
		`(body.absent ?? 0) > 1`: "false",
		`body.absent == "x"`:     "false",
		`body.absent > 1`:        "run: body.absent is missing",
		`body.none`:              "run: neither true nor false",
		`body.name > 1`:          "run: invalid operation",
		`total > 1`:              "compile: unknown name total",
		`body.total >`:           "compile: unexpected token",
		`1 + 1`:                  "compile: expected bool",
		`subject.0 == "x"`:       "compile: count from 1",
	} {
		stage, detail := "compile", ""
		c, err := compileCondition(text)
		if err == nil {
			var holds bool
			holds, err = c.holds(view)
			stage = "run"
			if err == nil {
				stage = fmt.Sprint(holds)
			}
		}
		if err != nil {
			detail = err.Error()
		}
		if wantStage, wantDetail, _ := strings.Cut(want, ": "); stage != wantStage || !strings.Contains(detail, wantDetail) {
			t.Errorf("%s: got %s %s, want %s", text, stage, detail, want)
		}
	}
}
