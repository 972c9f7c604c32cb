package catalog

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/vm"
	"github.com/tidwall/gjson"

	"github.com/onceward/onceward/internal/event"
)

// condition is a compiled "when".
type condition struct {
	text      string
	program   *vm.Program
	selectors event.Selectors
}

// selectorOrSkip matches a selector in its group, and first whatever could hide a false
// one: a string, or a member or longer name.
var selectorOrSkip = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|` + "`[^`]*`|" +
	`\b(body\b(?:\.(?:[\pL\pN_#]|\\.)+)*|(?:header|form)(?:\.[\pL\pN_-]+|\["[^"]+"\]|\['[^']+'\])|subject\b(?:\.\d+)?)|\.?[\pL_][\pL\pN_]*`)

var brackets = strings.NewReplacer(`["`, ".", `"]`, "", `['`, ".", `']`, "")

func compileCondition(text string) (*condition, error) {
	c := &condition{text: text}
	var problem error
	source := selectorOrSkip.ReplaceAllStringFunc(text, func(token string) string {
		if selectorOrSkip.FindStringSubmatch(token)[1] == "" {
			return token
		}
		selector, err := event.ParseSelector(brackets.Replace(token))
		problem = errors.Join(problem, err)
		c.selectors = append(c.selectors, selector)
		return fmt.Sprintf("Selected(%d)", len(c.selectors)-1)
	})
	if problem != nil {
		return nil, problem
	}
	// Not expr.AsBool alone, which would let a missing value pass as false.
	if _, err := expr.Compile(source, expr.Env(scope{}), expr.AsBool()); err != nil {
		return nil, fmt.Errorf(`%s: write a condition over selectors, such as body.total > 100 && header.X-Mode == "live"`, describe(err))
	}
	c.program, problem = expr.Compile(source, expr.Env(scope{}))
	return c, problem
}

func (c *condition) holds(view *event.View) (bool, error) {
	result, err := expr.Run(c.program, scope{view: view, selectors: c.selectors})
	if err != nil {
		return false, fmt.Errorf("when %s: %s%s", c.text, describe(err), c.missing(view))
	}
	holds, ok := result.(bool)
	if !ok {
		return false, fmt.Errorf("when %s: the result is neither true nor false%s", c.text, c.missing(view))
	}
	return holds, nil
}

// missing names the usual cause of an error.
func (c *condition) missing(view *event.View) string {
	for _, selector := range c.selectors {
		if selector.Get(view).Type == gjson.Null {
			return fmt.Sprintf(" (%s is missing: give it a default with ??)", selector)
		}
	}
	return ""
}

// describe leaves out expr's excerpt, which shows the rewritten text.
func describe(err error) string {
	if located, ok := errors.AsType[*file.Error](err); ok {
		return located.Message
	}
	return err.Error()
}

// scope is all that a condition can see.
type scope struct {
	view      *event.View
	selectors event.Selectors
}

// Selected gives the value of the condition's nth selector.
func (s scope) Selected(n int) (any, error) {
	selector := s.selectors[n]
	if selector.Part == event.Body {
		if _, err := s.view.JSON(); err != nil {
			return nil, err
		}
	}
	value := selector.Get(s.view)
	if value.Type == gjson.Number {
		if whole, err := strconv.Atoi(value.Raw); err == nil {
			return whole, nil
		}
	}
	return value.Value(), nil
}
