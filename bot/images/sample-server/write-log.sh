#!/bin/sh
# Writes the oversized application log: 50 MB of debug lines, and a few errors at the end.
set -eu
mkdir -p /var/log/shop
{
    yes 'DEBUG shop.cart recalculating the total of an unchanged cart' | head -n 860000
    for order in 1041 1042 1047; do
        echo "ERROR shop.payment order $order failed: the gateway did not answer within 2 seconds"
    done
} >/var/log/shop/app.log
chown -R deploy: /var/log/shop
