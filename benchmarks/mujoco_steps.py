"""Steps a small MuJoCo model with mujoco_warp, and prints last how many distinct kernels it launched."""

from unittest.mock import patch

import mujoco
import mujoco_warp
import numpy as np
import warp as wp

# A driven arm with limits and a tendon, and three bodies that rest on the floor or fall on it.
MODEL = """
<mujoco>
  <option timestep="0.005"/>
  <worldbody>
    <geom type="plane" size="5 5 0.1"/>
    <body pos="0 0 1">
      <joint name="shoulder" axis="0 1 0" range="-60 60" damping="0.1"/>
      <geom type="capsule" fromto="0 0 0 0.4 0 0" size="0.04"/>
      <body pos="0.4 0 0">
        <joint name="elbow" axis="0 1 0" range="5 90" stiffness="2"/>
        <geom type="capsule" fromto="0 0 0 0.3 0 0" size="0.03"/>
        <site name="hand" pos="0.3 0 0"/>
      </body>
    </body>
    <body pos="1 0 0.095"><freejoint/><geom type="sphere" size="0.1"/></body>
    <body pos="-1 0 0.097" euler="1 2 20"><freejoint/><geom type="box" size="0.1 0.15 0.1"/></body>
    <body pos="0 1 0.048" euler="88 0 10"><freejoint/><geom type="capsule" size="0.05 0.2"/></body>
  </worldbody>
  <tendon><fixed damping="0.2"><joint joint="shoulder" coef="1"/><joint joint="elbow" coef="-0.5"/></fixed></tendon>
  <actuator><motor joint="shoulder" gear="3"/><position joint="elbow" kp="5"/></actuator>
  <sensor><jointpos joint="elbow"/><jointvel joint="shoulder"/><accelerometer site="hand"/></sensor>
</mujoco>
"""


def launched(kernel, dim, *_, **__):
    return kernel, np.prod(dim)


def main(steps=5):
    model = mujoco.MjModel.from_xml_string(MODEL)
    data = mujoco.MjData(model)
    data.ctrl[:] = (0.4, 0.6)
    device_model, device_data = mujoco_warp.put_model(model), mujoco_warp.put_data(model, data, nworld=2)
    # Counted apart from the recorder that is being measured.
    with patch("warp.launch", wraps=wp.launch) as plain, patch("warp.launch_tiled", wraps=wp.launch_tiled) as tiled:
        for _ in range(steps):
            mujoco_warp.step(device_model, device_data)
    launches = (launched(*call.args, **call.kwargs) for call in (*plain.call_args_list, *tiled.call_args_list))
    print(len({(kernel.module.name, kernel.hash) for kernel, threads in launches if threads}))


if __name__ == "__main__":
    main()
