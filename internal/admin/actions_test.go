package admin_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/onceward/onceward/internal/operate"
	"github.com/onceward/onceward/internal/testbed"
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
		if gjson.Get(preview, "count").Int() == 0 ||
			gjson.Get(preview, "[count,left]").Raw != gjson.Get(dryRun, "[count,left]").Raw {
			t.Errorf("%s: the API counts %s and the command %s", action.Name, preview, dryRun)
		}
	}
}

func TestASignInAndARunningActionOutlastAReload(t *testing.T) {
	t.Parallel()
	s := openShop(t, adminToken)
	for i := range 3 {
		s.pay(fmt.Sprint("evt_", i), "acct_new")
	}
	s.AwaitCount(3, deadLetters)
	jar, err := cookiejar.New(nil)
	testbed.Must(t, err)
	session := &http.Client{Jar: jar}
	post := func(path, contentType, body string) (int, string) {
		response, err := session.Post(s.AdminURL+path, contentType, strings.NewReader(body))
		if err != nil {
			return 0, err.Error()
		}
		defer func() { _ = response.Body.Close() }()
		answer, _ := io.ReadAll(response.Body)
		return response.StatusCode, string(answer)
	}
	post("/signin", "application/x-www-form-urlencoded", "name=ada&token="+adminToken)

	// The action waits for this lock until the reload is over.
	lock, err := s.Pool.Begin(t.Context())
	testbed.Must(t, err)
	defer func() { _ = lock.Rollback(t.Context()) }()
	_, err = lock.Exec(t.Context(), "select from onceward.deliveries where dead for update")
	testbed.Must(t, err)
	answers := make(chan string, 1)
	go func() {
		_, answer := post("/api/dead/discard", "application/json", `{"all":true}`)
		answers <- answer
	}()
	s.AwaitCount(1, `select count(*) from pg_stat_activity
		where datname = current_database() and wait_event_type = 'Lock' and query like '%lock_dead%'`)
	s.Signal(syscall.SIGHUP)
	s.AwaitLog("reloaded")
	testbed.Must(t, lock.Rollback(t.Context()))

	if answer := <-answers; gjson.Get(answer, "[done,finished]").Raw != "[3,true]" {
		t.Errorf("the action ended with %s", answer)
	}
	if status, answer := post("/api/handlers/ledger/pause", "application/json", ""); status != http.StatusOK {
		t.Errorf("after the reload, the session got %d %s", status, answer)
	}
}
