-- +goose Up
set local lock_timeout = '5s';
lock table onceward.deliveries in share update exclusive mode;
set local lock_timeout = '200ms';
set local statement_timeout = '3s';

alter table onceward.deliveries
    alter order_key set statistics 0;
select onceward.forget_statistics('onceward.deliveries');
