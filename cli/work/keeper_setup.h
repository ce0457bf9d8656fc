/* Turning a forked copy of the launcher into a keeper. */
#pragma once

#include "cli/work/keeper_process.h"

/* Takes a name of its own and the slot's CPUs, and drops the descriptors that are not its own. */
void keeper_set_up(const struct keeper_setup *setup);
