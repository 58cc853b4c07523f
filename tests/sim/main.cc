// Runs the simulation of members under random faults, for a range of seeds.
#include "tests/sim/seeds.h"
#include "tests/sim/simulation.h"

int main(int argc, char** argv) {
  using namespace holdfast::sim;
  return RunSeeds(argc, argv, Simulate, ExpectedEffects());
}
