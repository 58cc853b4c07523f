#pragma once
#include "gateway/common/options.h"
