package webhook

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/broker"
	"github.com/onceward/onceward/internal/loop"
)

const (
	streamCheckInterval = 2 * time.Second
	streamTimeout       = 5 * time.Second
	clusterReplicas     = 3
	// shortestMaxAge is the least time for which the spool must be able to keep a webhook.
	shortestMaxAge = 24 * time.Hour
)

// watchStream creates the stream whenever it is missing, and calls found whenever it is there.
func (s *spool) watchStream(ctx context.Context, found func()) {
	for reported := ""; ctx.Err() == nil; loop.Sleep(ctx, streamCheckInterval) {
		info, err := s.findStream(ctx)
		switch {
		case ctx.Err() != nil:
			return
		case err == nil:
			err = checkStream(info.Config)
			s.fit.Store(err == nil)
			if slices.Contains(info.Config.Subjects, SpoolSubjects(s.stream)) {
				found()
			}
			if err == nil {
				err = s.checkOrphans(info.State)
			}
		case !errors.Is(err, broker.ErrDisconnected) && !errors.Is(err, context.DeadlineExceeded):
			// A broker that is away or slow says nothing of the stream.
			s.fit.Store(false)
		}
		if text := fmt.Sprint(err); text != reported {
			if reported = text; err != nil {
				s.log.Warn("the spool needs attention", zap.String("stream", s.stream), zap.Error(err))
			} else {
				s.log.Info("the spool is ready", zap.String("stream", s.stream))
			}
		}
	}
}

func (s *spool) findStream(ctx context.Context) (*jetstream.StreamInfo, error) {
	if err := broker.Connected(s.js); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, streamTimeout)
	defer cancel()
	stream, err := s.js.Stream(ctx, s.stream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		stream, err = s.createStream(ctx)
	}
	if err != nil {
		return nil, err
	}
	if stream.CachedInfo().State.Msgs == 0 {
		return stream.CachedInfo(), nil
	}
	return stream.Info(ctx, jetstream.WithSubjectFilter(SpoolSubjects(s.stream)))
}

// createStream makes a work queue, so that a webhook leaves the broker once Postgres has it.
func (s *spool) createStream(ctx context.Context) (jetstream.Stream, error) {
	settings := jetstream.StreamConfig{
		Name: s.stream, Description: "Webhooks that wait for Onceward's database", Subjects: []string{SpoolSubjects(s.stream)},
		Retention: jetstream.WorkQueuePolicy, Discard: jetstream.DiscardNew, Storage: jetstream.FileStorage, Replicas: clusterReplicas,
	}
	stream, err := s.js.CreateStream(ctx, settings)
	const replicasNeedCluster = 10074
	if refusal, refused := errors.AsType[*jetstream.APIError](err); refused && refusal.ErrorCode == replicasNeedCluster {
		settings.Replicas = 1
		stream, err = s.js.CreateStream(ctx, settings)
	}
	if err != nil && !errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
		return nil, fmt.Errorf("cannot create the stream, so create it yourself, on the subjects %s: %w", SpoolSubjects(s.stream), err)
	}
	return stream, err
}

// checkStream refuses an operator's stream that could drop what it has acknowledged.
func checkStream(settings jetstream.StreamConfig) error {
	limited := settings.MaxMsgs > 0 || settings.MaxBytes > 0
	var fix string
	switch subjects := SpoolSubjects(settings.Name); {
	case !slices.Contains(settings.Subjects, subjects):
		fix = "add the subject " + subjects
	case settings.Storage != jetstream.FileStorage:
		fix = "give it file storage"
	case settings.Retention == jetstream.InterestPolicy:
		fix = "give it work queue retention"
	case limited && settings.Discard != jetstream.DiscardNew, settings.MaxMsgsPerSubject > 0 && !settings.DiscardNewPerSubject:
		fix = "make it discard new messages when it is full"
	case settings.MaxAge > 0 && settings.MaxAge < shortestMaxAge:
		fix = "give it a max_age of a day or more, or none"
	case settings.NoAck:
		fix = "turn no_ack off"
	default:
		return nil
	}
	return errors.New("the stream could lose webhooks, and is not used: " + fix)
}

func (s *spool) checkOrphans(state jetstream.StreamState) error {
	for _, source := range s.sources {
		delete(state.Subjects, s.subject(source))
	}
	if len(state.Subjects) == 0 {
		return nil
	}
	return fmt.Errorf("webhooks wait on %s, for sources that this replica does not have: bring the sources back, or purge those subjects",
		strings.Join(slices.Sorted(maps.Keys(state.Subjects)), ", "))
}
