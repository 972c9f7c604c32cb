package expression

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"

	"github.com/onceward/onceward/internal/event"
)

const (
	quoted = `"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|` + "`[^`]*`"
	word   = `[\pL_][\pL\pN_]*`
	// gjsonQuery matches #(...) with one more level of parentheses inside.
	gjsonQuery = `#\((?:` + quoted + `|\((?:` + quoted + `|[^()"])*\)|[^()"])*\)#?`
	bodySteps  = `(?:\.(?:` + gjsonQuery + `|[\pL\pN_#@$]|\\.)+|` + event.Bracket + `)*`
)

var (
	// token matches a selector in its first group and a number in its second. Its other branches pass
	// over whatever could hide a false one: a string, a comment, a member or a longer name.
	token = regexp.MustCompile(quoted + `|//.*|/\*(?s:.*?)\*/|` +
		`\b((?i:body)\b` + bodySteps + `|(?i:header|form|query)(?:\.[\pL\pN_-]+|` + event.Bracket + `)|` +
		`(?i:subject)\b(?:\.\d+)?)|(\d[\w]*(?:\.\d\w*)?)|\.?` + word)
	// hyphenated matches the rest of a name such as body.content-type, and its first word.
	hyphenated  = regexp.MustCompile(`^-(` + word + `)` + bodySteps)
	declaration = regexp.MustCompile(`\blet\s+(` + word + `)`)
	longNumber  = regexp.MustCompile(`^[\d.]{16,}$`)
)

// selectorNames replaces each selector by a call of Selected, and collects them.
type selectorNames struct {
	selectors event.Selectors
	// variables are the names that "let" declares.
	variables []string
	err       error
}

// rewrite replaces the selectors that Expr could not parse, which are those with a path.
func (n *selectorNames) rewrite(text string) string {
	for _, match := range declaration.FindAllStringSubmatch(text, -1) {
		n.variables = append(n.variables, match[1])
	}
	var out strings.Builder
	for at := token.FindStringSubmatchIndex(text); at != nil; at = token.FindStringSubmatchIndex(text) {
		start, end := at[0], at[1]
		piece := text[start:end]
		switch {
		case at[2] >= 0:
			end += n.restOfName(piece, text[end:])
			piece = fmt.Sprintf("Selected(%d)", n.add(text[start:end]))
		case at[4] >= 0 && longNumber.MatchString(piece) && !strings.HasSuffix(text[:start], "."):
			piece = fmt.Sprintf("Number(%q)", piece)
		}
		out.WriteString(text[:start] + piece)
		text = text[end:]
	}
	return out.String() + text
}

// restOfName measures how far a body's path goes on past hyphens. A hyphen is a minus where a
// number, a selector, a variable or a call follows it.
func (n *selectorNames) restOfName(selector, rest string) (length int) {
	if !strings.HasPrefix(strings.ToLower(selector), "body") || strings.HasSuffix(selector, "]") {
		return 0
	}
	for {
		match := hyphenated.FindStringSubmatch(rest[length:])
		if match == nil || slices.Contains(n.variables, match[1]) ||
			strings.HasPrefix(rest[length+len(match[0]):], "(") {
			return length
		}
		if _, err := event.ParseSelector(match[0][1:]); err == nil && match[0][1:] != match[1] {
			return length
		}
		length += len(match[0])
	}
}

func (n *selectorNames) add(text string) int {
	selector, err := event.ParseSelector(text)
	n.err = cmp.Or(n.err, err)
	if !slices.Contains(n.selectors, selector) {
		n.selectors = append(n.selectors, selector)
	}
	return slices.Index(n.selectors, selector)
}

// Visit replaces the selectors that are one word. Only the parser can tell them from a key of a
// map or the function type().
func (n *selectorNames) Visit(node *ast.Node) {
	name, ok := (*node).(*ast.IdentifierNode)
	if ok && slices.Contains([]string{"id", "type", "source", "tenant"}, name.Value) &&
		!slices.Contains(n.variables, name.Value) {
		ast.Patch(node, call("Selected", &ast.IntegerNode{Value: n.add(name.Value)}))
	}
}

func call(function string, arguments ...ast.Node) *ast.CallNode {
	return &ast.CallNode{Callee: &ast.IdentifierNode{Value: function}, Arguments: arguments}
}

// called gives a node's arguments if it is a call of the function.
func called(node ast.Node, function string) []ast.Node {
	if c, ok := node.(*ast.CallNode); ok {
		if name, ok := c.Callee.(*ast.IdentifierNode); ok && name.Value == function {
			return c.Arguments
		}
	}
	return nil
}

// verbatimResult makes the selectors whose value becomes the result give it as it was sent.
type verbatimResult struct{}

func (verbatimResult) Visit(node *ast.Node) {
	if arguments := called(*node, "Result"); arguments != nil {
		*node = arguments[0]
		keepVerbatim(node, true)
	}
}

func keepVerbatim(node *ast.Node, keepNull bool) {
	switch n := (*node).(type) {
	case *ast.CallNode:
		if arguments := called(n, "Selected"); arguments != nil {
			ast.Patch(node, call("Verbatim", arguments[0], &ast.BoolNode{Value: keepNull}))
		}
	case *ast.NilNode:
		if keepNull {
			ast.Patch(node, &ast.ConstantNode{Value: null})
		}
	case *ast.BinaryNode:
		if n.Operator == "??" {
			keepVerbatim(&n.Left, false)
			keepVerbatim(&n.Right, keepNull)
		}
	case *ast.ConditionalNode:
		// In "a ?: b" the condition and the first branch are one node, which must stay a plain value.
		if n.Exp1 != n.Cond {
			keepVerbatim(&n.Exp1, keepNull)
		}
		keepVerbatim(&n.Exp2, keepNull)
	case *ast.ArrayNode:
		for i := range n.Nodes {
			keepVerbatim(&n.Nodes[i], true)
		}
	case *ast.MapNode:
		for i := range n.Pairs {
			keepVerbatim(&n.Pairs[i], true)
		}
	case *ast.PairNode:
		keepVerbatim(&n.Value, true)
	}
}
