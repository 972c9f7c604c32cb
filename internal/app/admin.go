package app

import "net/http"

func (a *App) newAdmin() (http.Handler, error) { return http.NotFoundHandler(), nil }

// AdminHandler serves the console, its API and the metrics.
func (a *App) AdminHandler() http.Handler { return a.admin }
