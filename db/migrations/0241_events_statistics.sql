-- +goose Up
set local lock_timeout = '200ms';

select onceward.forget_statistics('onceward.events', 'subject', 'headers', 'body');
