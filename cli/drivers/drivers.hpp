// benchdnn's drivers, and one for the library's own problem text.
#pragma once

#include "cli/batch/case.hpp"

namespace keirin::cli {

Driver binary_driver();
Driver bnorm_driver();
Driver concat_driver();
Driver conv_driver();
Driver deconv_driver();
Driver eltwise_driver();
Driver gnorm_driver();
Driver ip_driver();
Driver lnorm_driver();
Driver lrn_driver();
Driver matmul_driver();
Driver pool_driver();
Driver prelu_driver();
Driver problem_driver();
Driver reduction_driver();
Driver reorder_driver();
Driver resampling_driver();
Driver rnn_driver();
Driver sdpa_driver();
Driver shuffle_driver();
Driver softmax_driver();
Driver sum_driver();

inline const std::vector<Driver>& drivers() {
  static const std::vector<Driver> all = {
      binary_driver(),     bnorm_driver(),  concat_driver(), conv_driver(),      deconv_driver(),
      eltwise_driver(),    gnorm_driver(),  ip_driver(),     lnorm_driver(),     lrn_driver(),
      matmul_driver(),     pool_driver(),   prelu_driver(),  reduction_driver(), reorder_driver(),
      resampling_driver(), rnn_driver(),    sdpa_driver(),   shuffle_driver(),   softmax_driver(),
      sum_driver(),        problem_driver()};
  return all;
}

}  // namespace keirin::cli
