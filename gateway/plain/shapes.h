#pragma once
#include "gateway/v1/json.h"
