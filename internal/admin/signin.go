package admin

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/event"
)

const (
	sessionCookie = "onceward_session"
	actorHeader   = "Onceward-Actor"
	maxActor      = 100
)

// authenticate returns nil if the request may use the API and the pages.
func (s *server) authenticate(r *http.Request) error {
	if s.token == nil {
		return nil
	}
	if _, ok := s.signedIn(r); ok {
		return nil
	}
	scheme, offered, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return errNoToken
	}
	return s.token.check(peer(r), offered)
}

func (s *server) signedIn(r *http.Request) (name string, ok bool) {
	cookie, err := r.Cookie(sessionCookie)
	if err != nil || s.token == nil {
		return "", false
	}
	return s.token.readSession(cookie.Value, time.Now())
}

// actor names whoever made the request, for the record of operator actions. The name is the
// operator's own word, since they all share one token; the address is not.
func (s *server) actor(r *http.Request) string {
	name, _ := s.signedIn(r)
	return cleanName(cmp.Or(name, r.Header.Get(actorHeader), "api")) + "@" + peer(r)
}

func cleanName(name string) string {
	return event.Printable(strings.TrimSpace(name), maxActor)
}

type signInForm struct {
	Next, Name, Error string
}

func (s *server) signInPage(w http.ResponseWriter, r *http.Request) {
	next := localPath(r.FormValue("next"))
	if s.authenticate(r) == nil {
		http.Redirect(w, r, next, http.StatusSeeOther) //nolint:gosec // localPath keeps it on this site.
		return
	}
	s.render(w, http.StatusOK, "signin", signInForm{Next: next})
}

func (s *server) signIn(w http.ResponseWriter, r *http.Request) {
	form := signInForm{Next: localPath(r.PostFormValue("next")), Name: cleanName(r.PostFormValue("name"))}
	if s.token != nil {
		if refused, ok := errors.AsType[*refusal](s.token.check(peer(r), r.PostFormValue("token"))); ok {
			form.Error = refused.detail
			s.render(w, refused.status, "signin", form)
			return
		}
		setSession(w, r, s.token.session(form.Name, time.Now()), int(sessionLifetime.Seconds()))
	}
	http.Redirect(w, r, form.Next, http.StatusSeeOther)
}

func (s *server) signOut(w http.ResponseWriter, r *http.Request) {
	setSession(w, r, "", -1)
	http.Redirect(w, r, "/signin", http.StatusSeeOther)
}

func setSession(w http.ResponseWriter, r *http.Request, value string, maxAge int) {
	http.SetCookie(w, &http.Cookie{ //nolint:gosec // Secure over HTTPS; over plain HTTP a browser would drop it.
		Name: sessionCookie, Value: value, Path: "/", MaxAge: maxAge, HttpOnly: true,
		// Lax lets a link in an alert open signed in. No GET changes anything.
		SameSite: http.SameSiteLaxMode,
		// The Origin shows HTTPS even where a proxy ends TLS and says nothing.
		Secure: r.TLS != nil || strings.HasPrefix(r.Header.Get("Origin"), "https://"),
	})
}

// localPath keeps a sign-in link from leading to another site.
func localPath(next string) string {
	target, err := url.Parse(next)
	if err != nil || !strings.HasPrefix(next, "/") || strings.HasPrefix(next, "//") || strings.Contains(target.Path, `\`) {
		return "/"
	}
	return target.RequestURI()
}
