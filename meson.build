project(
  'mimolearn', 'c', 'cython',
  version: '0.1.0',
  meson_version: '>=1.2',
  default_options: ['buildtype=release', 'c_std=c11'],
)

fs = import('fs')
py = import('python').find_installation(pure: false)
cc = meson.get_compiler('c')

# Neither flag changes a result; without them loops that hold sqrt or a comparison stay scalar.
common_flags = cc.get_supported_arguments('-fno-math-errno', '-fno-trapping-math')
common_flags += cc.get_supported_arguments(
  '-ffp-contract=fast',
  # Cython has no restrict, so GCC must be allowed to test many arrays for overlap at run time.
  '--param=vect-max-version-for-alias-checks=40',
  # Jamming two passes over some lanes together leaves them scalar.
  '-fno-loop-unroll-and-jam',
  # Lanes that are cleared by memset stay in memory, not in registers.
  '-fno-tree-loop-distribute-patterns',
  # GCC would unroll a loop over 16 lanes before it tries to vectorise it, and then fail to.
  '--param=max-completely-peel-times=7',
)

builds = {'baseline': []}
if host_machine.cpu_family() == 'x86_64' and cc.get_argument_syntax() == 'gcc'
  # Named one by one, because pyx/common/cpu.pyx must test for exactly these.
  avx2 = ['-mavx2', '-mfma']
  avx512 = avx2 + ['-mavx512f', '-mavx512dq', '-mavx512vl', '-mavx512bw']
  builds += {'avx2': avx2, 'avx512': avx512 + cc.get_supported_arguments('-mprefer-vector-width=512')}
endif

if get_option('only_build') != 'all'
  builds = {get_option('only_build'): builds[get_option('only_build')]}
endif

cython_flags = [
  '-I', meson.current_source_dir() / 'pyx',
  '-X', 'boundscheck=' + (get_option('bounds_checks') ? 'True' : 'False'),
  '-X', 'wraparound=False,cdivision=True,initializedcheck=False,language_level=3',
]

# Memoryviews and the like are compiled once, here, and not into every family and build.
shared = 'mimolearn._kernels.shared'
py.extension_module(
  'shared',
  custom_target(
    output: 'shared.c',
    command: [meson.get_compiler('cython').cmd_array(), '--generate-shared=@OUTPUT@'],
  ),
  subdir: 'mimolearn/_kernels',
  install: true,
)

foreach build, flags : builds
  foreach family : ['common', 'narrowband', 'ofdm', 'positioning']
    name = family + '_' + build
    py.extension_module(
      name,
      fs.copyfile('pyx' / family / family + '.pyx', name + '.pyx'),
      c_args: common_flags + flags,
      cython_args: cython_flags + ['--shared=' + shared],
      dependencies: cc.find_library('m', required: false),
      subdir: 'mimolearn/_kernels',
      install: true,
    )
  endforeach
endforeach

py.extension_module(
  'cpu',
  'pyx/common/cpu.pyx',
  c_args: '-DCOMPILED_BUILDS="@0@"'.format(','.join(builds.keys())),
  subdir: 'mimolearn/_kernels',
  install: true,
)

install_subdir('src/mimolearn', install_dir: py.get_install_dir(), install_tag: 'python-runtime')
