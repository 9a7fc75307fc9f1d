#include "engines/cpu/recurrent/inner_matmul.hpp"

namespace keirin::engines {

Engine cpu_matmul_tiled();

InnerMatmul::InnerMatmul(const Request& outer, const std::array<View, 3>& views)
    : views_(views),
      problem_{.operation = Matmul{},
               .operands = {{Role::x, views[0].spec},
                            {Role::w, views[1].spec},
                            {Role::result, views[2].spec, Access::written}},
               .numerics = {.deterministic = outer.problem.numerics.deterministic}} {
  const Engine engine = cpu_matmul_tiled();
  const Request request{problem_, outer.device, outer.threads};
  const Config config = engine.configs(request)->front();
  workspace_ = config.workspace;
  kernel_ = engine.build(request, config);
}

void InnerMatmul::run(const Context& outer, std::int64_t workspace_at) const {
  std::array<void*, 3> buffers = {};
  std::ranges::transform(views_, buffers.begin(), [&](const View& view) {
    return (view.role ? outer.arguments.get<std::byte>(*view.role) : outer.workspace) + view.offset;
  });
  kernel_.run({.arguments = {problem_.operands, buffers},
               .workspace = outer.workspace + workspace_at,
               .pool = outer.pool,
               .threads = outer.threads});
}

}  // namespace keirin::engines
