package admin_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/onceward/onceward/internal/operate"
)

func TestEverySurfaceOffersEveryAction(t *testing.T) {
	t.Parallel()
	s := openShop(t, adminToken)
	s.fill()
	_, document := call(t, http.MethodGet, s.AdminURL+"/api/openapi.json", "", bearer)
	for _, action := range operate.Actions {
		path := "/api/" + strings.ReplaceAll(action.Name, " ", "/")
		described := gjson.Get(document, "paths").Map()[path].Get("post")
		help := strings.Join(strings.Fields(s.Output(append(strings.Fields(action.Name), "--help")...)), " ")
		_, page := call(t, http.MethodGet, s.AdminURL+"/"+action.Subject(), "", bearer)
		_, dialog, _ := strings.Cut(page, `<dialog id="`+path+`"`)
		dialog, _, _ = strings.Cut(dialog, "</dialog>")
		if !strings.Contains(help, action.Summary) || described.Get("summary").Str+"." != action.Summary ||
			!strings.Contains(page, `data-bulk="`+path+`"`) || dialog == "" {
			t.Errorf("%s is missing from the help, the OpenAPI document or the console", action.Name)
		}

		arguments := append(strings.Fields(action.Name), "--handler=receipt", "--all", "--dry-run", "--json")
		request := `{"filter":{"handler":"receipt"},"all":true`
		for _, option := range action.Options {
			field := described.Get("requestBody.content.application/json.schema.properties." + option.Name)
			if !strings.Contains(help, option.Help) || !strings.HasPrefix(field.Get("description").Str, option.Help) ||
				!strings.Contains(dialog, `name="`+option.Name+`"`) {
				t.Errorf("%s lacks its option %s on some surface", action.Name, option.Name)
			}
			arguments, request = append(arguments, "--"+option.Name), request+fmt.Sprintf(",%q:true", option.Name)
		}
		_, preview := call(t, http.MethodPost, s.AdminURL+path+"/preview", request+"}", bearer)
		dryRun := s.Output(arguments...)
		if gjson.Get(preview, "count").Int() == 0 || gjson.Get(preview, "[count,left]").Raw != gjson.Get(dryRun, "[count,left]").Raw {
			t.Errorf("%s: the API counts %s and the command %s", action.Name, preview, dryRun)
		}
	}
}
