#pragma once

#include "cli/map/options.h"

#include <signal.h>

/* The signals that end a map, gently or not. */
static inline sigset_t map_signals(const struct map_options *options)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGHUP);
    if (options->drain_signal)
        sigaddset(&signals, options->drain_signal);
    return signals;
}
