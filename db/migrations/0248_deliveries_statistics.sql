-- +goose Up
set local lock_timeout = '200ms';

drop index if exists onceward.deliveries_in_lane;
select onceward.forget_statistics('onceward.deliveries', 'order_key');
