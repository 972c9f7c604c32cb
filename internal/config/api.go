package config

// DefaultAPI gives an API's default settings, for one that a program declares in code.
func DefaultAPI(name string) *API {
	api := &API{Name: name}
	api.setDefaults()
	return api
}
