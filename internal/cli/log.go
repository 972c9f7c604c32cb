package cli

import (
	"io"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/onceward/onceward/internal/config"
)

// logger writes to standard error through a buffer, so that a line for each event costs no system call.
// The buffer is flushed every second, after each error and at exit.
func (env *environment) logger(settings config.Log) *zap.Logger {
	encoding := zap.NewProductionEncoderConfig()
	encoding.TimeKey = "time"
	encoding.EncodeTime = zapcore.TimeEncoderOfLayout("2006-01-02T15:04:05.000Z07:00")
	encoder, interval := zapcore.NewJSONEncoder(encoding), time.Second
	if settings.Format == "console" {
		encoding.EncodeTime = zapcore.TimeEncoderOfLayout("15:04:05.000")
		encoding.EncodeLevel = zapcore.CapitalLevelEncoder
		encoding.EncodeDuration = zapcore.StringDurationEncoder
		encoding.ConsoleSeparator = "  "
		encoder, interval = zapcore.NewConsoleEncoder(encoding), 50*time.Millisecond
	}
	// Hiding the file's Sync keeps a flush from becoming an fsync.
	out := zapcore.AddSync(struct{ io.Writer }{env.stderr})
	env.logBuffer.CompareAndSwap(nil, &zapcore.BufferedWriteSyncer{WS: out, FlushInterval: interval})
	setLogLevel(settings.Level)
	return zap.New(zapcore.NewCore(encoder, env.logBuffer.Load(), logLevel), zap.Hooks(func(entry zapcore.Entry) error {
		if entry.Level >= zapcore.ErrorLevel {
			env.flushLog()
		}
		return nil
	}))
}

func (env *environment) flushLog() {
	if buffer := env.logBuffer.Load(); buffer != nil {
		_ = buffer.Sync()
	}
}

var logLevel = zap.NewAtomicLevel()

func setLogLevel(name string) {
	_ = logLevel.UnmarshalText([]byte(name)) // The loader has checked it.
}
