-- +goose Up
set local lock_timeout = '5s';
lock table onceward.events in share update exclusive mode;
set local lock_timeout = '200ms';
set local statement_timeout = '3s';

alter table onceward.events
    alter subject set statistics 0,
    alter headers set statistics 0,
    alter body set statistics 0;
select onceward.forget_statistics('onceward.events');
