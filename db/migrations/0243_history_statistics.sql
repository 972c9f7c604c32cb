-- +goose Up
set local lock_timeout = '5s';
lock table onceward.history in share update exclusive mode;
set local lock_timeout = '200ms';
set local statement_timeout = '3s';

alter table onceward.history
    alter detail set statistics 0;
select onceward.forget_statistics('onceward.history');
