-- +goose Up
set local lock_timeout = '5s';
lock table onceward.requests in share update exclusive mode;
set local lock_timeout = '200ms';
set local statement_timeout = '3s';

alter table onceward.requests
    alter fingerprint set statistics 0,
    alter caller set statistics 0,
    alter key set statistics 0,
    alter path set statistics 0,
    alter user_id set statistics 0,
    alter request_id set statistics 0,
    alter error set statistics 0,
    alter headers set statistics 0,
    alter body set statistics 0;
select onceward.forget_statistics('onceward.requests');
