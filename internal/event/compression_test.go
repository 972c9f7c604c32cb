package event_test

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/onceward/onceward/internal/event"
)

func TestCompressedBodiesAreDecodedWithinTheLimit(t *testing.T) {
	body := `{"n":7,"pad":"` + strings.Repeat("x", 1000) + `"}`
	for encoding, open := range map[string]func(io.Writer) io.WriteCloser{
		"GZIP":    func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) },
		"deflate": func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) },
		"Deflate": func(w io.Writer) io.WriteCloser { raw, _ := flate.NewWriter(w, flate.BestSpeed); return raw },
		"zstd":    func(w io.Writer) io.WriteCloser { packer, _ := zstd.NewWriter(w); return packer },
	} {
		var packed bytes.Buffer
		w := open(&packed)
		if _, err := io.WriteString(w, body); err != nil || w.Close() != nil {
			t.Fatal("cannot compress")
		}
		labelled := func(body []byte) event.Message {
			return event.Message{Body: body, Header: http.Header{"Content-Encoding": {encoding}}}
		}
		// A proxy may have decoded the body and left its label on.
		for _, sent := range []event.Message{labelled(packed.Bytes()), labelled([]byte(body))} {
			plain, err := event.Decompressed(sent, int64(len(body)))
			if err != nil || string(plain.Body) != body || len(plain.Header) != 0 || len(sent.Header) != 1 {
				t.Errorf("%s: got %.20q, %v, %v", encoding, plain.Body, plain.Header, err)
			}
			// Format 1 stored JetStream messages as they came.
			if n, err := selectors(t, "body.n")[0].Read(event.NewView(sent)); err != nil || n.Raw != "7" {
				t.Errorf("%s: body.n is %q, %v", encoding, n.Raw, err)
			}
		}
		if _, err := event.Decompressed(labelled(packed.Bytes()), int64(len(body))-1); err == nil {
			t.Errorf("%s: a body over the limit was decoded", encoding)
		}
		damaged := event.NewView(labelled(packed.Bytes()[:packed.Len()/2]))
		_, fieldErr := selectors(t, "body.n")[0].Read(damaged)
		if _, err := damaged.Payload(); err == nil || fieldErr == nil {
			t.Errorf("%s: a damaged body gives %v and %v", encoding, err, fieldErr)
		}
	}
}
