// Package config reads onceward.yaml.
package config

// Config is a whole configuration file, with defaults filled in.
type Config struct {
	Database  Secret              `yaml:"database"`
	NATS      NATS                `yaml:"nats"`
	Listen    string              `yaml:"listen"`
	Admin     Admin               `yaml:"admin"`
	Log       Log                 `yaml:"log"`
	Retention Retention           `yaml:"retention"`
	Spool     *Spool              `yaml:"spool"`
	Sources   map[string]*Source  `yaml:"sources"`
	Handlers  map[string]*Handler `yaml:"handlers"`
	APIs      map[string]*API     `yaml:"apis"`

	file  string
	lines map[string]int
	// absent holds the keys left empty for want of a variable.
	absent map[string]bool
}

// NATS says how to reach the broker. A bare string sets URL.
type NATS struct {
	URL         Secret `yaml:"url"`
	Credentials string `yaml:"credentials"`
	Token       Secret `yaml:"token"`
	TLS         *TLS   `yaml:"tls"`
}

// TLS names PEM files.
type TLS struct {
	CA   string `yaml:"ca"`
	Cert string `yaml:"cert"`
	Key  string `yaml:"key"`
}

// Admin is the listener of the console, the API and the metrics.
type Admin struct {
	Listen string `yaml:"listen"`
	Token  Secret `yaml:"token"`
}

// Log sets the least level written and the format, json or console.
type Log struct {
	Level  string `yaml:"level"`
	Format string `yaml:"format"`
}

// Retention says how long keys and finished events stay. Payloads never exceeds Keys.
type Retention struct {
	Keys     Duration `yaml:"keys"`
	Payloads Duration `yaml:"payloads"`
}

// Spool is where verified webhooks wait while Postgres is down.
type Spool struct {
	Stream string `yaml:"stream"`
}

// Source is one sender of events, and one space of event IDs.
type Source struct {
	Name        string     `yaml:"-"`
	Was         string     `yaml:"was"`
	Provider    string     `yaml:"provider"`
	Secrets     Secrets    `yaml:"secrets"`
	PublicURL   string     `yaml:"public_url"`
	VerifyToken Secret     `yaml:"verify_token"`
	WebhookID   string     `yaml:"webhook_id"`
	Topics      Strings    `yaml:"topics"`
	Signature   *Signature `yaml:"signature"`
	Tolerance   *Duration  `yaml:"tolerance"`
	ID          Strings    `yaml:"id"`
	Type        Strings    `yaml:"type"`
	Time        string     `yaml:"time"`
	Ignore      Strings    `yaml:"ignore"`
	Split       string     `yaml:"split"`
	MaxBody     Size       `yaml:"max_body"`
	JetStream   *JetStream `yaml:"jetstream"`
	Retention   Retention  `yaml:"retention"`
}

// Signature describes the scheme of a generic hmac or token source.
type Signature struct {
	Header    string `yaml:"header"`
	Algorithm string `yaml:"algorithm"`
	Encoding  string `yaml:"encoding"`
	Prefix    string `yaml:"prefix"`
	// Signed lays out the signed string, such as "{timestamp}.{body}".
	Signed string `yaml:"signed"`
	// Timestamp says where the sender puts the time of signing.
	Timestamp string `yaml:"timestamp"`
	// KeyEncoding says how a secret becomes key bytes.
	KeyEncoding string `yaml:"key_encoding"`
}

// JetStream is a source's second door.
type JetStream struct {
	Stream  string `yaml:"stream"`
	Subject string `yaml:"subject"`
	// Durable is empty for the default, which survives a rename of the source.
	Durable string `yaml:"durable"`
	// Start is "all", "new" or an RFC 3339 time.
	Start string `yaml:"start"`
}

// Handler is one effect. Exactly one of SQL, HTTP, Go and Publish is set.
type Handler struct {
	Name        string            `yaml:"-"`
	Was         string            `yaml:"was"`
	Source      string            `yaml:"source"`
	Types       Strings           `yaml:"types"`
	When        string            `yaml:"when"`
	After       string            `yaml:"after"`
	OrderBy     Strings           `yaml:"order_by"`
	Params      map[string]string `yaml:"params"`
	SQL         Strings           `yaml:"sql"`
	HTTP        *HTTP             `yaml:"http"`
	Go          *Go               `yaml:"go"`
	Publish     *Publish          `yaml:"publish"`
	Idempotent  bool              `yaml:"idempotent"`
	Timeout     Duration          `yaml:"timeout"`
	Retry       Retry             `yaml:"retry"`
	Concurrency int               `yaml:"concurrency"`
	Rate        Rate              `yaml:"rate"`
	// Breaker is true unless the file turns it off.
	Breaker *bool `yaml:"breaker"`
}

// HTTP forwards an event.
type HTTP struct {
	URL     Secret            `yaml:"url"`
	Secret  Secret            `yaml:"secret"`
	Headers map[string]Secret `yaml:"headers"`
	RetryOn []int             `yaml:"retry_on"`
}

// Go marks a handler that a Go program binds by name.
type Go struct{}

// Publish sends an event to JetStream.
type Publish struct {
	Subject string `yaml:"subject"`
}

// Retry is a schedule that doubles from First up to Max.
type Retry struct {
	Attempts int      `yaml:"attempts"`
	First    Duration `yaml:"first"`
	Max      Duration `yaml:"max"`
}

// API is an upstream behind the Idempotency-Key gateway.
type API struct {
	Name     string   `yaml:"-"`
	Path     string   `yaml:"path"`
	Upstream Secret   `yaml:"upstream"`
	AuthURL  Secret   `yaml:"auth_url"`
	TTL      Duration `yaml:"ttl"`
	Timeout  Duration `yaml:"timeout"`
	Scope    Strings  `yaml:"scope"`
	Caller   Strings  `yaml:"caller"`
	// UserHeader is the header of auth_url's answer that names the user.
	UserHeader string `yaml:"user_header"`
	Anonymous  bool   `yaml:"anonymous"`
	// Required is true unless the file turns it off.
	Required       *bool `yaml:"required"`
	MismatchStatus int   `yaml:"mismatch_status"`
	Idempotent     bool  `yaml:"idempotent"`
	MaxBody        Size  `yaml:"max_body"`
	MaxResponse    Size  `yaml:"max_response"`
}
