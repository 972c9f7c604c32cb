-- +goose Up
set local lock_timeout = '200ms';

select onceward.forget_statistics('onceward.requests',
    'fingerprint', 'caller', 'key', 'path', 'user_id', 'request_id', 'error', 'headers', 'body');
